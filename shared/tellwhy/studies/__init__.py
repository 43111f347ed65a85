"""Study designs, stimuli, participants and simulated participants."""
