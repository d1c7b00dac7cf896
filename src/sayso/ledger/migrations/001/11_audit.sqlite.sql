CREATE TRIGGER audit_proposal AFTER INSERT ON sayso.requests BEGIN
    INSERT INTO sayso.events (seq, at, kind, actor, detail, owner, tool, run, request, earlier)
    VALUES (new.event, new.event_at, new.event_kind, new.event_actor, new.event_detail,
            new.owner, new.tool, new.run, new.seq, NULL);
END;

CREATE TRIGGER audit_step AFTER UPDATE OF version ON sayso.requests BEGIN
    INSERT INTO sayso.events (seq, at, kind, actor, detail, owner, tool, run, request, earlier)
    VALUES (new.event, new.event_at, new.event_kind, new.event_actor, new.event_detail,
            new.owner, new.tool, new.run, new.seq, old.event);
END;

CREATE TRIGGER audit_is_never_changed BEFORE UPDATE ON sayso.events BEGIN
    SELECT RAISE(ABORT, 'the audit is append-only');
END;

CREATE TRIGGER audit_is_never_deleted BEFORE DELETE ON sayso.events BEGIN
    SELECT RAISE(ABORT, 'the audit is append-only');
END;
