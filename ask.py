"""Answers questions about your own photo: python ask.py PHOTO "Is the cup to the left of the plate?" [option=value]"""

from compvqa.cli import ask

if __name__ == "__main__":
    ask()
