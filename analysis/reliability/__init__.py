"""Checks that jobs survive kills, full disks, clusters, installation and upgrades."""
