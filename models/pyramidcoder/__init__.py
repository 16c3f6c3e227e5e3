"""PyramidCoder: a frozen LLM rephrases, writes programs and aggregates their answers."""
