"""The compositional re-splitter of VISA's section 3.2, and an audit of any split."""
