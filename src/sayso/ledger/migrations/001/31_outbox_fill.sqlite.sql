CREATE TRIGGER notice_proposal AFTER INSERT ON sayso.requests WHEN new.state = 'pending' BEGIN
    INSERT INTO sayso.outbox (channel, request, version, state, at, due)
    SELECT id, new.id, new.version, new.state, new.event_at, new.event_at FROM sayso.channels;
END;

CREATE TRIGGER notice_step AFTER UPDATE OF state ON sayso.requests
WHEN new.state <> old.state AND (old.state = 'pending' OR old.state = 'unknown' OR new.state = 'unknown')
BEGIN
    INSERT INTO sayso.outbox (channel, request, version, state, at, due)
    SELECT id, new.id, new.version, new.state, new.event_at, new.event_at FROM sayso.channels;
END;
