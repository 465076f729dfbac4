-- What the scripts that read records share. store/codec/extras.rs gives the tags.

local ID, REACHABLE, FIRST_LARGE, LAST_LARGE, CODE, OUTSIDE_PORT, LAST_TAG = 1, 3, 6, 8, 12, 13, 13

-- Reads the extras from `at` to the end into a table, by tag. An empty value removes one.
local function read_extras(bytes, at, extras)
  while at <= #bytes do
    local tag, value
    tag, value, at = struct.unpack('>BHc0', bytes, at)
    extras[tag] = value ~= '' and value or nil
    if tag < 1 or tag > LAST_TAG then
      error('unknown tag')
    end
  end
  return extras
end

local function write_extras(extras)
  local bytes = ''
  for tag = 1, LAST_TAG do
    bytes = extras[tag] and bytes .. struct.pack('>BH', tag, #extras[tag]) .. extras[tag] or bytes
  end
  return bytes
end

-- Where a listing's extras begin, or nil if it lacks any of its eight fields.
local function extras_at(listing)
  local at = FIELDS
  for _ = 1, 8 do
    local high, low = string.byte(listing, at, at + 1)
    if not low then
      return nil
    end
    at = at + 2 + high * 256 + low
  end
  return at <= #listing + 1 and at or nil
end

-- A record's keys, its listing, its extras and where they begin; or nil if it is damaged.
local function read_record(record)
  local length = string.byte(record)
  if length ~= 0 and length ~= 32 then
    return nil
  end
  local keys, listing = split(record)
  local at = extras_at(listing)
  if not at then
    return nil
  end
  local is_whole, extras = pcall(read_extras, listing, at, {})
  return is_whole and keys or nil, listing, extras, at
end

-- The outcome that refuses the proof; or nil, and then the record, its keys, its listing and its extras.
local function read_owned(record_key, ...)
  local record = redis.call('GET', record_key)
  if not record then
    return 'not_registered'
  end
  local keys, listing, extras = read_record(record)
  if not keys then
    return 'damaged'
  elseif not authorized(keys, listing, ...) then
    return 'not_yours'
  end
  return nil, record, keys, listing, extras
end

-- Brings the texts of a server's large fields in line with their digests, where `old` has others.
-- The last three arguments of a script that sets any are the texts.
local function store_large(large, name, old, new)
  for tag = FIRST_LARGE, LAST_LARGE do
    if new[tag] and new[tag] ~= old[tag] then
      redis.call('HSET', large, name .. ':' .. (tag - FIRST_LARGE), ARGV[#ARGV - LAST_LARGE + tag])
    elseif old[tag] and not new[tag] then
      redis.call('HDEL', large, name .. ':' .. (tag - FIRST_LARGE))
    end
  end
end

-- The same for a listed server. If Redis has no memory for the texts, the listing is renewed all the
-- same, and this returns the refusal.
local function change_large(record_key, listing, ...)
  local is_stored, why = pcall(store_large, ...)
  if not is_stored then
    redis.call('PEXPIRE', record_key, (struct.unpack('>I4', listing, TTL)))
    return { string.find(type(why) == 'table' and why.err or why, 'OOM') and 'full' or 'damaged', '', 0 }
  end
end

local function forget_large(large, name)
  redis.call('HDEL', large, name .. ':0', name .. ':1', name .. ':2')
end
