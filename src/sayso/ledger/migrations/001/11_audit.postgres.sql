CREATE FUNCTION sayso.audit_step() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO sayso.events (seq, at, kind, actor, detail, owner, tool, run, request, earlier)
    VALUES (new.event, new.event_at, new.event_kind, new.event_actor, new.event_detail,
            new.owner, new.tool, new.run, new.seq, old.event);
    PERFORM pg_notify('sayso', '');
    RETURN NULL;
END $$;

CREATE TRIGGER audit_step AFTER INSERT OR UPDATE OF version ON sayso.requests
    FOR EACH ROW EXECUTE FUNCTION sayso.audit_step();

CREATE FUNCTION sayso.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RAISE EXCEPTION 'the audit is append-only';
END $$;

CREATE TRIGGER audit_is_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON sayso.events
    EXECUTE FUNCTION sayso.refuse_change();
