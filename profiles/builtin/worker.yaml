# A node that runs workloads.
version: 1
extends: base
