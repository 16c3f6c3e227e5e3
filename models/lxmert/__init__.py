"""LXMERT, run once per step of a program."""
