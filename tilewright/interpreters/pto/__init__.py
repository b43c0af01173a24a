"""The meaning of `pto` after planning and sync, and the checks that only hardware could otherwise make.

Each core runs its ops in program order, which gives the values. Beside that, vector clocks record what the
flags and barriers really guarantee, so a race is found whether or not it changed a value in this run.
"""
