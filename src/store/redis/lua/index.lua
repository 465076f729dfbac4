-- Shared helpers for counting the names in an index. Names sort by subnet, then host, then game, so the servers that
-- a quota counts are one range.

local function after(prefix)
  return '(' .. prefix .. '\255'
end

local function count(index, prefix)
  return redis.call('ZLEXCOUNT', index, '[' .. prefix, after(prefix))
end

local function host_and_game(of)
  return string.match(of, '^[^:]*:[^:]*:')
end
