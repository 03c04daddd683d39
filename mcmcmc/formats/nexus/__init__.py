"""The NEXUS format."""
