"""The screens of `crew project`. Each tab is a function from the project to its rows, and `page` shows them."""
