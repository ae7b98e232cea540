"""Compares the generated world's statistics with a folder of sim_*.json scenes."""

import argparse

from tabulate import tabulate

from dcl_visa.data_prep.worlds.clevrer.statistics import compare_with_scenes

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes")
    comparison = compare_with_scenes(parser.parse_args().scenes, count=500, seed=0)
    rows = [{"measure": name, **values} for name, values in comparison["measures"].items()]
    rows.append({"measure": "counterfactual_from_observed", "generated": comparison["counterfactual_from_observed"]})
    print(tabulate(rows, "keys", floatfmt=".2f"))
