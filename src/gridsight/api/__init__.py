"""The verbs. Each joins the parts that it needs, and imports torch only if it must."""
