"""What buyers' mails and order webhooks share: one queue, one table, and its monitoring and retention."""
