"""What DCL and VISA share: the trainer, its storage, and video input. All of it is internal."""
