"""Run folders: launching jobs, and reporting, packing and exporting what they made."""
