"""What the graphs share: their forms, their folder, and runs that outlive a process."""
