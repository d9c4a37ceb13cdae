"""What a job costs: foreseen, held to a budget, and saved by reusing replies."""
