CREATE FUNCTION sayso.write_notices() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO sayso.outbox (channel, request, version, state, at, due)
    SELECT id, new.id, new.version, new.state, new.event_at, new.event_at FROM sayso.channels;
    RETURN NULL;
END $$;

CREATE TRIGGER notice_proposal AFTER INSERT ON sayso.requests FOR EACH ROW
    WHEN (new.state = 'pending') EXECUTE FUNCTION sayso.write_notices();

CREATE TRIGGER notice_step AFTER UPDATE OF state ON sayso.requests FOR EACH ROW
    WHEN (new.state <> old.state AND (old.state = 'pending' OR old.state = 'unknown' OR new.state = 'unknown'))
    EXECUTE FUNCTION sayso.write_notices();
