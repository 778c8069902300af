"""The RabbitMQ backend. Nothing else in Argos imports pika."""
