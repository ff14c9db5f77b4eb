"""The estimators that weigh logged rows by how much likelier the policy is to make them."""
