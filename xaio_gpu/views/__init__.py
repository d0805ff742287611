"""Pictures of results: what the plots, the report and the XAIoWeb files show."""
