from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("argos_site", "0001_initial")]

    operations = [
        migrations.RemoveConstraint(model_name="tally", name="one_tally_per_period"),
        migrations.RenameModel(old_name="Tally", new_name="CounterBucket"),
        migrations.AddConstraint(
            model_name="counterbucket",
            constraint=models.UniqueConstraint(
                fields=("period", "name", "label"), name="one_counter_bucket_per_period"
            ),
        ),
    ]
