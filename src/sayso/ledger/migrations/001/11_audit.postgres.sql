CREATE FUNCTION sayso.audit_step() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO sayso.events (at, kind, actor, owner, tool, run, request, detail)
    VALUES (new.event_at, new.event_kind, new.event_actor, new.owner, new.tool, new.run, new.seq, new.event_detail);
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
