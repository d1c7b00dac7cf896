CREATE TRIGGER wake_run AFTER UPDATE OF state ON sayso.requests
WHEN NEW.run IS NOT NULL AND NEW.state <> OLD.state
BEGIN
    UPDATE sayso.runs SET due = 0 WHERE id = NEW.run AND state = 'paused';
END;
