from notify.mail.accounts import TokenMailConsumer


class UserPasswordResetTokenConsumer(TokenMailConsumer):
    routing_key = "user.password.reset.token"
    template = "password_reset"
