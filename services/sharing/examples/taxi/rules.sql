-- A cab whose driver is on a break takes no customer.
UPDATE cabs SET customer = NULL WHERE on_break AND customer IS NOT NULL;
