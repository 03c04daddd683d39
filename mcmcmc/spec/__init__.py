"""One frozen, validated Analysis, and the ways of writing one."""
