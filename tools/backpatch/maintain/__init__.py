"""Changing a workspace: importing, porting, editing, retiring and exporting its fixes."""
