-- Reads a shard's feed after the caller's position, and takes or renews the shard's lease if the caller
-- should hold it. It begins a recovery if the shard has had an outage, or if Redis has lost feed entries that
-- the caller has already read. `PollRequest` and `PollReply` in feed.rs describe the arguments and the reply.
local feed, lease_key, large = unpack(KEYS)
local position, caller, count, rank, known_recovery, presence = unpack(ARGV)
-- An outage that begins within this many milliseconds of the end of the previous one is recorded as part of
-- it.
local FLAPPING = 10000

local now = milliseconds()

-- Returns the entries that were published later than the caller's position, which Redis has lost. Entry
-- numbers are reused after a loss, so this walks back from the newest entry and compares times.
local function read_after_loss()
  local start = '+'
  while true do
    local before = redis.call('XREVRANGE', feed, start == '+' and '+' or '(' .. start, '-', 'COUNT', 1)[1]
    if not before or time_of(before[1]) <= time_of(position) then
      return redis.call('XRANGE', feed, start, '+', 'COUNT', count)
    end
    start = before[1]
  end
end

local function read_feed()
  local entries = position ~= '' and redis.call('XRANGE', feed, position, '+', 'COUNT', count + 1) or {}
  if entries[1] and entries[1][1] == position then
    table.remove(entries, 1)
    return 'follows', entries
  end
  -- A placeholder field makes sure that the hash of large fields exists. While a cluster moves a slot, it
  -- refuses any script that names a missing key.
  redis.call('HSETNX', large, '', '')
  local oldest = redis.call('XRANGE', feed, '-', '+', 'COUNT', 1)[1]
  oldest = oldest and oldest[1] or publish(feed, '')
  -- The caller's position is not in the feed. That is normal trimming only if the feed has dropped entries
  -- and all the remaining ones are later than the position. Otherwise Redis has lost data.
  if position == '' or (number_of(oldest) > 1 and time_of(oldest) >= time_of(position)) then
    return 'trimmed', {}
  end
  return 'lost', read_after_loss()
end

local function note_outage(length)
  local last, last_end = unpack(redis.call('HMGET', lease_key, 'outage', 'outage_end'))
  local between = now - length - (last_end or 0)
  local total = between >= 0 and between < FLAPPING and last + between + length or length
  redis.call('HSET', lease_key, 'outage', total, 'outage_end', now)
end

local function set(lease, field, value)
  if lease[field] ~= value then
    lease[field] = value
    redis.call('HSET', lease_key, field, value)
  end
end

local function keep_lease(lease, has_lost)
  local is_outage = lease.holder and lease.age >= OUTAGE_AFTER
  local is_abandoned = lease.age >= TAKE_OVER_AFTER and lease.holder ~= caller
  if is_outage then
    note_outage(lease.age)
  end
  if has_lost or is_outage or (is_abandoned and lease.recovery ~= '') then
    set(lease, 'recovery', string.format('%d', microseconds()))
    set(lease, 'holder', caller)
    set(lease, 'rank', '')
    set(lease, 'present', '')
  elseif known_recovery == lease.recovery then
    -- The caller's rank counts only if the caller knows of the current recovery (or that there is none),
    -- which shows that it has read the feed since the recovery began.
    if lease.holder == caller or is_abandoned or rank > lease.rank then
      set(lease, 'holder', caller)
      set(lease, 'rank', rank)
    end
    if lease.recovery ~= '' and not string.find(lease.present, caller, 1, true) then
      set(lease, 'present', lease.present .. caller .. presence)
    end
  end
  if lease.holder == caller then
    renew_if_due(feed, lease, now)
  end
end

local continuity, entries = read_feed()
local changes = {}
for n, entry in ipairs(entries) do
  position, changes[n] = entry[1], entry[2][2]
end
if continuity ~= 'follows' and #entries == 0 then
  position = newest_id(feed)
end
local lease = read_lease(lease_key, now)
keep_lease(lease, continuity == 'lost')
return { now, lease.holder == caller and 1 or 0, lease.recovery, lease.present, continuity, position, changes }
