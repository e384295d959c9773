"""The likelihood's integral for any markers. Normal ones are integrated in closed form."""
