"""Fire outlooks for 8-day periods and months: TeleViT and the models it is compared with."""
