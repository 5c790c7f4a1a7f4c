"""Each of DALI's operators, as calls of Headrace's. These functions run when a graph is lowered."""
