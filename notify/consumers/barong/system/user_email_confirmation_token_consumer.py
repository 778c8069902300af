from notify.mail.accounts import TokenMailConsumer


class UserEmailConfirmationTokenConsumer(TokenMailConsumer):
    routing_key = "user.email.confirmation.token"
    template = "confirmation"
