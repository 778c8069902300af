from argos_site.models import Revision


class BtcusdOrderCreatedConsumer:
    def call(self, event):
        Revision.objects.create(name=f"order {event['id']}")
