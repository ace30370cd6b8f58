"""The policy gradient: the blog's learner."""
