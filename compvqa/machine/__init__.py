"""What a run needs of the machine: trainers, processes, memory, signals and the terminal."""
