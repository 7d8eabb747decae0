"""Configs: their keys, how they are read, and how mistakes in them are explained."""
