"""Template and individual anatomy: source spaces, coregistration, forward models and morphing."""
