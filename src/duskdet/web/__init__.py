"""Pages: the reports, the survey page and the review page."""
