#!lua flags=allow-oom
-- Ends the migration. It clears the `migrating` flag and the old fields from the control hash, KEYS[1], and
-- deletes the other KEYS, which held moderation data in the old format.
redis.call('HDEL', KEYS[1], 'migrating', 'manifest', 'fingerprint')
for n = 2, #KEYS do
  redis.call('UNLINK', KEYS[n])
end
return 1
