from sentinel.admin import allowlist, bans, detections, rules

__all__ = ["allowlist", "bans", "detections", "rules"]
