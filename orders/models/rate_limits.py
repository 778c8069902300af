from django.db import models


class RateLimitSchedule(models.Model):
    """How far ahead the processes have allocated the requests of one outgoing rate limit."""

    name = models.CharField(max_length=100, primary_key=True)
    allocated_until = models.FloatField(default=0)  # Unix time

    def __str__(self) -> str:
        return self.name
