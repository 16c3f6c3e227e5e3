csv:
  _target_: compvqa.tracking.csv_logger
