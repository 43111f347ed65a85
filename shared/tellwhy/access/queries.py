"""The listings of keys and of the audit log."""

from sqlalchemy import select

from tellwhy.access.orm import AuditRow, KeyRow

KEYS = select(KeyRow).where(KeyRow.kind == "key").order_by(KeyRow.created_at, KeyRow.id)
AUDIT_LOG = select(AuditRow).order_by(AuditRow.id.desc())
