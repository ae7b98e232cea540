"""The Dynamic Concept Learner."""
