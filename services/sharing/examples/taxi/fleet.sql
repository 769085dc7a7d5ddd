CREATE TABLE cabs(id INTEGER PRIMARY KEY, area TEXT NOT NULL, customer TEXT, driver TEXT, on_break INTEGER DEFAULT 0);
INSERT INTO cabs(id, area, driver, on_break) VALUES
  (1, 'north', 'badge 17', 0),
  (2, 'south', 'badge 23', 1),
  (3, 'depot', 'badge 31', 0);
