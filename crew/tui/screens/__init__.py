"""The app's full screens and dialogs."""
