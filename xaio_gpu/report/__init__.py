"""What is written for a reader: findings in words, HTML pages, and the files of XAIoGraphs' viewer."""
