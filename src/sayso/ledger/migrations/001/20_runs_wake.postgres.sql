-- The row is locked whatever its state, so a decision and the release of its run are always ordered: the later one
-- sees the earlier, and no wake-up is lost.
CREATE FUNCTION sayso.wake_run() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE sayso.runs SET due = CASE WHEN state = 'paused' THEN 0 ELSE due END WHERE id = NEW.run;
    RETURN NULL;
END
$$;
CREATE TRIGGER wake_run AFTER UPDATE OF state ON sayso.requests
FOR EACH ROW WHEN (NEW.run IS NOT NULL AND NEW.state <> OLD.state) EXECUTE FUNCTION sayso.wake_run();
