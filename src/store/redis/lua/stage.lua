-- Stores a chunk that no manifest names yet. It expires unless a commit comes to keep it.
if not redis.call('SET', KEYS[1], ARGV[1], 'NX', 'EX', 600) then
  redis.call('EXPIRE', KEYS[1], 600, 'XX')
end
return 1
